# Not built, and not run on a cluster. From the checkout, after `./dev package`:
#   docker build -f packaging/kubernetes/Dockerfile -t stfd:local dist
# The runtime image has NVRTC, cuBLAS and cuSOLVER. NVIDIA's container runtime adds the driver.
FROM nvidia/cuda:13.0.1-runtime-ubuntu24.04
COPY stfd-*-linux-x86_64.tar.xz /tmp/
COPY stfd-*.whl /usr/local/share/stfd/
RUN apt-get update && apt-get install --yes --no-install-recommends xz-utils \
    && tar --extract --file /tmp/stfd-*.tar.xz --strip-components=1 --directory /usr/local \
    && install -d -o 9464 -g 9464 /run/stfd /var/lib/stfd \
    && rm -rf /tmp/stfd-* /var/lib/apt/lists/*
# A container gets only the GPUs that it asks for.
ENV NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 9464:9464
ENTRYPOINT ["stfd"]
CMD ["--backend", "cuda", "--state-dir", "/var/lib/stfd"]
