"""Look at the app's modules, frames, source and values. Nothing here changes the app."""
