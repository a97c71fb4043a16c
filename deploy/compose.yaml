# PHOTOS=/path/to/photos docker compose -f deploy/compose.yaml up --build --exit-code-from driver
x-distfrag: &distfrag
  image: distfrag
  pull_policy: never
  init: true
  networks: [cluster]
  environment:
    DASK_SCHEDULER_ADDRESS: tcp://scheduler:8786

services:
  scheduler:
    <<: *distfrag
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [dask, scheduler, --dashboard-address, "127.0.0.1:0"]
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('localhost', 8786))"]
      interval: 2s
      retries: 30

  worker:
    <<: *distfrag
    command: [dask, worker, --nthreads, "2", --dashboard-address, "127.0.0.1:0"]
    deploy: {replicas: 2}
    volumes: ["runs:/runs"]
    depends_on: {scheduler: {condition: service_healthy}}

  driver:
    <<: *distfrag
    command: [distfrag, run, /photos, --out, /runs/photos]
    volumes: ["runs:/runs", "${PHOTOS:?Set PHOTOS to the folder of images}:/photos:ro"]
    depends_on: {scheduler: {condition: service_healthy}}

networks:
  cluster: {internal: true} # and no service publishes a port

volumes:
  runs:
