# Not the slim one, which has no C compiler.
FROM python:3.13 AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/fairlog \
    && FAIRLOG_COMPILE=1 /opt/fairlog/bin/pip install --no-cache-dir '.[kubernetes]'

FROM python:3.13-slim
COPY --from=build /opt/fairlog /opt/fairlog
RUN useradd --system --uid 10001 --create-home --home-dir /var/lib/fairlog fairlog
USER 10001
WORKDIR /var/lib/fairlog
ENV PATH=/opt/fairlog/bin:$PATH
EXPOSE 8080
ENTRYPOINT ["fairlog"]
CMD ["--help"]
