# One image for both services: docker run IMAGE serve ue --host 0.0.0.0, or serve bs.
# Either needs CSILINK_TOKEN, or --allow-open.
FROM python:3.12-slim
RUN --mount=target=/source pip install --no-cache-dir /source
# Any user may read the home folder, and so the compiled code in it.
RUN useradd --create-home csilink && chmod a+rx /home/csilink
USER csilink
WORKDIR /home/csilink
ENV NUMBA_CACHE_DIR=/home/csilink/compiled
# Workers share their metrics in a temporary folder, and this one stays writable under --read-only.
ENV TMPDIR=/dev/shm
# Compile now, so that a container is ready in seconds.
RUN csilink demo
EXPOSE 8001 8002
# The UE listens on the first port, and the BS on the second.
HEALTHCHECK --interval=10s --start-period=120s CMD for port in 8001 8002; do \
    python -c "import httpx; httpx.get('http://127.0.0.1:$port/ready', trust_env=False).raise_for_status()" \
    && exit 0; done; exit 1
ENTRYPOINT ["csilink"]
CMD ["--help"]
