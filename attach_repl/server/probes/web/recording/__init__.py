"""Record real requests at the app's entrance, list them, and send one again."""
