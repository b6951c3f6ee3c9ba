FROM python:3.14-slim AS build
COPY requirements/run.txt /source/
RUN python -m venv --without-pip /opt/perceptide \
 && pip --python /opt/perceptide/bin/python install --no-cache-dir --require-hashes --no-deps -r /source/run.txt \
 && find /opt/perceptide/lib -type d -name tests -prune -exec rm -r {} +
COPY pyproject.toml README.md LICENSE /source/
COPY schemas /source/schemas
COPY worker /source/worker
RUN pip --python /opt/perceptide/bin/python install --no-cache-dir --no-deps --no-build-isolation /source

FROM python:3.14-slim
COPY --from=build /opt/perceptide /opt/perceptide
# Numba keys its cache on the processor, so kernels built for this one would be compiled again on any other.
ENV PATH=/opt/perceptide/bin:$PATH \
    NUMBA_CPU_NAME=generic \
    HF_HOME=/var/cache/perceptide/huggingface \
    PERCEPTIDE_CACHE_DIR=/var/cache/perceptide \
    PERCEPTIDE_CLIENT=librdkafka \
    PERCEPTIDE_HTTP=0.0.0.0:8080 \
    PERCEPTIDE_STATE=/state
RUN useradd --uid 10001 --no-create-home perceptide \
 && install -d -o perceptide /state /var/cache/perceptide
USER 10001
RUN python -c "from perceptide.engine.answer import warm_up; warm_up()"
VOLUME /state
EXPOSE 8080
ENTRYPOINT ["perceptide"]
CMD ["run"]
