# Both services, on this machine's own loopback. That is why they may run without a token.
# They publish no port, since Docker before 28 lets neighbours reach one even on 127.0.0.1.
x-service: &service
  build: .
  network_mode: host
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  bs:
    <<: *service
    command: ["serve", "bs", "--port", "8002"]
    environment:
      CSILINK_TOKEN: ${CSILINK_TOKEN:-}
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:8002/ready', trust_env=False).raise_for_status()"]

  ue:
    <<: *service
    command: ["serve", "ue", "--port", "8001"]
    environment:
      CSILINK_BS_URL: http://127.0.0.1:8002
      CSILINK_PANEL: 8x4
      CSILINK_TOKEN: ${CSILINK_TOKEN:-}
    healthcheck:
      test: ["CMD", "python", "-c", "import httpx; httpx.get('http://127.0.0.1:8001/ready', trust_env=False).raise_for_status()"]
    depends_on:
      bs:
        condition: service_healthy
