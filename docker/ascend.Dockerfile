# A worker for one NPU. Choose the image for your chip family, and the CANN, torch_npu and triton-ascend
# that your models run on: a champion holds for the toolchain that it was measured with.
ARG CANN_IMAGE=ascendai/cann:8.5.0-910b-ubuntu22.04-py3.11
FROM ${CANN_IMAGE}
ARG ASCEND_PACKAGES="torch==2.7.1 torch_npu==2.7.1 triton-ascend==3.2.0"
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
COPY . /src
RUN /src/docker/install.sh ascend,postgres ${ASCEND_PACKAGES}
WORKDIR /root
# No ENTRYPOINT: the image's own sources CANN's set_env.sh before it runs the command.
CMD ["tiletune", "worker", "--backend", "msprof", "--device", "0"]
