"""An empty FastAPI route: the least that any HTTP call costs."""

from fastapi import FastAPI

app = FastAPI()


@app.post("/")
async def nothing() -> None:
    pass
