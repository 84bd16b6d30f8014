// Starts Node before its program is known, and then runs that program as `node FILE` would.
"use strict";

const { closeSync, fstatSync, readSync, writeSync } = require("node:fs");
const Module = require("node:module");

const [REQUESTS, REPLIES, LAST] = [3, 4, 6];

function nextRequest() {
  const buffer = Buffer.alloc(1 << 16);
  let size = 0;
  while (buffer[size - 1] !== 10) {
    const more = readSync(REQUESTS, buffer, size, buffer.length - size, null);
    if (!more) process.exit(0);
    size += more;
  }
  return JSON.parse(buffer.toString("latin1", 0, size));
}

require("node:net"); // Nearly every program prints, and `process.stdout` would load this then.
writeSync(REPLIES, `\n0 {"version":"Node.js ${process.versions.node}"}\n`);
const { file } = nextRequest();
for (let fd = REQUESTS; fd <= LAST; fd++) {
  // Where we were not given one of them, Node has taken that number for its event loop.
  if (fstatSync(fd).isFIFO()) closeSync(fd);
}
delete require.cache[__filename];
process.argv[1] = file;
Module.runMain(file);
