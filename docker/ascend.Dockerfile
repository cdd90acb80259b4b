# A worker for one NPU, on top of an image that holds CANN with its torch, torch_npu and triton-ascend.
# Give the one that your models are served from: a champion holds for the toolchain it was measured with.
ARG CANN_IMAGE
FROM ${CANN_IMAGE}
ARG ASCEND_PACKAGES
USER root
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
COPY . /opt/tiletune
RUN /opt/tiletune/docker/install.sh ascend,postgres ${ASCEND_PACKAGES}
WORKDIR /root
# A serving image's own entrypoint may start its server.
ENTRYPOINT ["/opt/tiletune/docker/with-cann.sh"]
CMD ["tiletune", "worker", "--backend", "msprof", "--device", "0"]
