FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/durable && /opt/durable/bin/pip install --no-cache-dir "/source[otel,sentry]"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home durable && install --directory --owner durable --mode 700 /data
COPY --from=build /opt/durable /opt/durable
ENV PATH=/opt/durable/bin:$PATH DURABLE_DATA_DIR=/data PYTHONUNBUFFERED=1
# Your functions go here, copied by an image that is built from this one.
WORKDIR /functions
COPY examples/orders.py ./
USER 10001
EXPOSE 8000
CMD ["durable-admin", "up", "--host", "0.0.0.0"]
