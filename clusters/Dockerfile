# The image for kuberay.yaml. From the top of the checkout:
#
#   docker build -f clusters/Dockerfile -t REGISTRY/engine .
FROM python:3.11
WORKDIR /opt/engine
COPY constraints.txt pyproject.toml README.md ./
COPY engine engine
RUN pip install --no-cache-dir -c constraints.txt -e '.[aws,postgres]'
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray
RUN hf download timm/resnet50.tv_in1k model.safetensors
