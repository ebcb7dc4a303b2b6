# An app beside poold. They share only the socket.
services:
  poold:
    build: ..
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    volumes:
      - socket:/run/poold
      - state:/var/lib/poold
      - ./container.toml:/etc/poold/poold.toml:ro

  app:
    build: ..
    entrypoint: [poolctl, submit, --wait, echo, '"hello"']
    user: "1000"
    group_add: ["10001"]
    depends_on:
      poold:
        condition: service_healthy
    volumes:
      - socket:/run/poold

volumes:
  socket:
  state:
