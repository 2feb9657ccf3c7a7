state = {"hits": 0}


def application(environ, start_response):
    state["hits"] += environ["PATH_INFO"] == "/"
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"%d" % state["hits"]]
