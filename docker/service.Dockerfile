# Two images: `service` for the API and the migrations, and `offline` for a worker that needs no NPU.
# With Python 3.11 the worker gets triton-ascend 3.2.0, and with a later one 3.6.
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 tiletune
COPY . /src
WORKDIR /home/tiletune

FROM base AS offline
RUN /src/docker/install.sh offline,postgres --constraint /src/constraints.txt
USER tiletune
CMD ["tiletune", "worker", "--backend", "offline"]

FROM base AS service
RUN /src/docker/install.sh postgres --constraint /src/constraints.txt
USER tiletune
EXPOSE 8000
CMD ["tiletune", "serve", "--host", "0.0.0.0", "--port", "8000"]
