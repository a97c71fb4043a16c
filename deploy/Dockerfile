# From the repository's root: docker build -f deploy/Dockerfile -t distfrag .
FROM python:3.15-slim

COPY pyproject.toml README.md LICENSE /src/
COPY distfrag /src/distfrag
RUN pip install --no-cache-dir "/src[cluster,s3]" && rm -r /src

RUN useradd --create-home --uid 1000 distfrag && install -d -o distfrag /runs
USER 1000
WORKDIR /runs
# Kernels are compiled for the processor that runs them. In a volume, that is done once for all.
ENV NUMBA_CACHE_DIR=/runs/.kernels

CMD ["distfrag", "--help"]
