# The BS service. Build it from the repository's root: docker build -f bs_service/Dockerfile .
FROM python:3.12-slim
RUN --mount=target=/source pip install --no-cache-dir /source
RUN useradd --create-home csilink
USER csilink
WORKDIR /home/csilink
ENV NUMBA_CACHE_DIR=/home/csilink/compiled
# Compile now, so that a container is ready in seconds.
RUN csilink data --scene sample && csilink evaluate sample.npy && rm sample.npy
EXPOSE 8002
HEALTHCHECK --interval=10s --start-period=120s CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8002/ready', trust_env=False).raise_for_status()"]
ENTRYPOINT ["csilink"]
# This needs CSILINK_TOKEN, or --allow-open after it.
CMD ["serve", "bs", "--host", "0.0.0.0"]
