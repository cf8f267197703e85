# Both services on Ray Serve: RAY_USAGE_STATS_ENABLED=0 serve run ray-serve.yaml
# Every node needs csilink[ray]. On any host but loopback, /v1 answers 403 until each env_vars has
# CSILINK_TOKEN, or CSILINK_ALLOW_OPEN: "1".
# A replica is handed more requests than its own CSILINK_MAX_REQUESTS_IN_FLIGHT, so that it is the
# one to refuse them. Ray's queue is bounded too, for when no replica answers.
http_options:
  host: 127.0.0.1
  port: 8000

applications:
  - name: bs
    route_prefix: /bs
    import_path: csilink_web.ray_serve:build
    args:
      factory: csilink_bs.app:create_app
    runtime_env:
      env_vars:
        OPENBLAS_NUM_THREADS: "1"
    deployments:
      - name: service
        num_replicas: 2
        max_ongoing_requests: 288
        max_queued_requests: 256
        ray_actor_options:
          num_cpus: 0.5
        logging_config:
          enable_access_log: false

  - name: ue
    route_prefix: /ue
    import_path: csilink_web.ray_serve:build
    args:
      factory: csilink_ue.app:create_app
    runtime_env:
      env_vars:
        OPENBLAS_NUM_THREADS: "1"
        CSILINK_BS_URL: http://127.0.0.1:8000/bs
    deployments:
      - name: service
        num_replicas: 1
        max_ongoing_requests: 288
        max_queued_requests: 256
        ray_actor_options:
          num_cpus: 0.5
        logging_config:
          enable_access_log: false
