# Both services, published on this machine's loopback only. That is why they may run without a
# token; set CSILINK_TOKEN before publishing them any further.
services:
  bs:
    build: .
    command: ["serve", "bs", "--host", "0.0.0.0", "--port", "8002", "--allow-open"]
    environment:
      CSILINK_TOKEN: ${CSILINK_TOKEN:-}
    ports: ["127.0.0.1:8002:8002"]
    cap_drop: [ALL]
    restart: unless-stopped

  ue:
    build: .
    command: ["serve", "ue", "--host", "0.0.0.0", "--port", "8001", "--allow-open"]
    environment:
      CSILINK_BS_URL: http://bs:8002
      CSILINK_PANEL: 8x4
      CSILINK_TOKEN: ${CSILINK_TOKEN:-}
    ports: ["127.0.0.1:8001:8001"]
    cap_drop: [ALL]
    restart: unless-stopped
    depends_on:
      bs:
        condition: service_healthy
