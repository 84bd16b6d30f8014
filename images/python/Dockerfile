ARG BASE
FROM ${BASE}
COPY runtime /toolkit/runtime
COPY supervisor /toolkit/supervisor
RUN python3 -m compileall -q /toolkit
