// What a language that extends JavaScript replaces. JavaScript itself needs no translation.
"use strict";

module.exports = {
  /** Gives the `code` to run, or a `failure` in the form that `engine.run` returns. */
  translate: (code) => ({ code }),
  /** Gives the exports of a module that Node cannot import by itself, or null. */
  importOwn: () => null,
};
