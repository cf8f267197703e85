from csilink.formats import npy

NPY = {"Content-Type": npy.MEDIA_TYPE}


def send(http, running, route, channels, headers=None, **query):
    headers = NPY | (headers or {})
    return http.post(
        running.url + route, content=npy.dumps(channels), headers=headers, params=query
    )


def detail(response, status):
    """The cause that a problem reply names."""
    assert (response.status_code, response.json()["status"]) == (status, status), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert len(response.content) < 600
    return response.json()["detail"]
