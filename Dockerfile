ARG BASE=debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY scripts/setup scripts/setup
RUN scripts/setup bundle
COPY . .
RUN cmake --preset release -DPOOLD_TESTS=OFF && cmake --build --preset release \
    && scripts/bundle build/release/bin /opt/poold

FROM ${BASE}
COPY --from=build /opt/poold /opt/poold
COPY deploy/container.toml /etc/poold/poold.toml
RUN install -d -o 10001 -g 10001 -m 0700 /var/lib/poold && install -d -o 10001 -g 10001 -m 0755 /run/poold
# A stop runs the queue dry, since the container's disk may go with it.
ENV PATH=/opt/poold/bin:/usr/local/bin:/usr/bin:/bin \
    POOLD_CONFIG=/etc/poold/poold.toml \
    POOLD_STATE_DIR=/var/lib/poold \
    POOLD_SOCKET=/run/poold/poold.sock \
    POOLD_SOCKET_MODE=0660 \
    POOLD_ON_TERM=wait
USER 10001:10001
VOLUME ["/var/lib/poold", "/run/poold"]
HEALTHCHECK --interval=10s --timeout=5s CMD ["poolctl", "status"]
ENTRYPOINT ["poold"]
