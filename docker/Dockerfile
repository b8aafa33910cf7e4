# The erg command. Build from the top of the checkout: docker build -f docker/Dockerfile .
FROM python:3.15-slim

RUN --mount=type=bind,target=/source pip install --no-cache-dir /source

# Any user id can write here, so the container can run as the owner of the mounted files.
RUN install -d -m 1777 /cache /work
ENV HOME=/cache NUMBA_CACHE_DIR=/cache/numba
USER 1000:1000
WORKDIR /work

ENTRYPOINT ["erg"]
CMD ["--help"]
