# The image for kuberay.yaml. From the top of the checkout:
#
#   docker build -f clusters/Dockerfile -t REGISTRY/engine .
FROM python:3.11
# GKE mounts NVIDIA's driver here, and leaves it to the image to look for it.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
WORKDIR /opt/engine
COPY constraints.txt pyproject.toml README.md ./
COPY engine engine
RUN pip install --no-cache-dir -c constraints.txt -e '.[aws,postgres]'
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
RUN hf download timm/resnet50.tv_in1k model.safetensors
