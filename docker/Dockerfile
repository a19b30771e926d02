# Build from the top of the repository: docker build -f docker/Dockerfile -t latentbold .
# Any Debian 12 base serves.
ARG BASE_IMAGE=debian:bookworm-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/latentbold \
    && useradd --create-home latentbold

# numba's cache holds only for the processor that it names, so the image compiles for any.
ENV PATH=/opt/latentbold/bin:${PATH} \
    LANG=C.UTF-8 \
    PYTHONNOUSERSITE=1 \
    NUMBA_CACHE_DIR=/opt/latentbold/cache/numba \
    NUMBA_CPU_NAME=generic

COPY docker/requirements.txt /opt/latentbold/
RUN pip install --no-cache-dir --no-deps -r /opt/latentbold/requirements.txt

COPY setup.cfg pyproject.toml README.md LICENSE docker/warm.sh /tmp/source/
COPY latentbold /tmp/source/latentbold
# The cache also holds only for its sources' exact times, which image formats round to seconds.
# The link is for Boutiques, whose login shell resets PATH.
RUN pip install --no-cache-dir --no-deps /tmp/source \
    && pip check \
    && ln -s /opt/latentbold/bin/latentbold /usr/local/bin/latentbold \
    && find /opt/latentbold/lib/*/site-packages/latentbold -name '*.py' -exec touch -d @1700000000 {} + \
    && python -m compileall -q /opt/latentbold/lib/*/site-packages/latentbold \
    && bash /tmp/source/warm.sh \
    && chmod -R a+rX /opt/latentbold/cache \
    && rm -rf /tmp/source

USER latentbold
WORKDIR /home/latentbold
ENTRYPOINT ["latentbold"]
CMD ["--help"]
