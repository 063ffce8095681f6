FROM python:3.12-slim-bookworm AS base
ENV PATH=/opt/visitprofiles/bin:$PATH

FROM base AS build
# EXTRAS=msk adds AWS's signer.
ARG EXTRAS=""
WORKDIR /src
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY service service
RUN python -m venv --without-pip /opt/visitprofiles \
 && /usr/local/bin/pip --python /opt/visitprofiles/bin/python install --no-cache-dir \
      --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"
# Of plotly only the script is used, and no library's own tests are.
RUN cd /opt/visitprofiles/lib/python*/site-packages \
 && find plotly -type f ! -name plotly.min.js -delete \
 && find numba numpy scipy -type d -name tests -prune -exec rm -r {} +
# Compiles the kernels into the package.
RUN python -m visitprofiles.cli.warm_up

FROM base
RUN useradd --uid 10001 --no-create-home visitprofiles
COPY --from=build /opt/visitprofiles /opt/visitprofiles
USER 10001
# Listening beyond loopback needs VISITPROFILES_API_TOKEN. Port 9090 has only metrics and probes.
ENV VISITPROFILES_HOST=0.0.0.0 VISITPROFILES_METRICS_PORT=9090
EXPOSE 8080 9090
HEALTHCHECK --interval=15s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/healthz', timeout=5)"]
ENTRYPOINT ["visitprofiles"]
CMD ["run"]
