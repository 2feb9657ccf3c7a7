"""One call, for every front end: reach a process, send the request, stream the reply."""
