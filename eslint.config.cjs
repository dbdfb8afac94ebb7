// The rules for the page's scripts. Run them with scripts/eslint.

const { configs } = require("@eslint/js");
const globals = require("globals");

// These were written before there were rules. Every other file is checked.
const OLDER = [
  ...["camera", "changes", "chart", "dom", "drawing", "editor", "gestures", "history", "live"],
  ...["page", "panels", "pictures", "player", "plot", "requests", "shapes", "sketch", "words"],
];

module.exports = [
  { ignores: [".*/", "build/", ...OLDER.map((name) => `edged/outputs/web/static/${name}.js`)] },
  configs.recommended,
  { files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  {
    rules: {
      eqeqeq: ["error", "always", { null: "ignore" }],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Use dom.js, so that users' text stays text.",
        })),
      ],
    },
  },
];
