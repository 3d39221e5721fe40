// Writes the bundle that the Python package ships. With --check, fails unless the one there is what it would write.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const BUNDLE = "../weave_airflow/static/weave.js";
// Airflow's page lends these. A second React or Chakra would see neither its router nor its theme.
const LENT = {
  "@chakra-ui/react": "ChakraUI",
  react: "React",
  "react-router-dom": "ReactRouterDOM",
  "react/jsx-runtime": "ReactJSXRuntime",
};

const borrow = {
  name: "borrow",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[^.]/ }, ({ path }) => (path in LENT ? { path, namespace: "lent" } : undefined));
    onLoad({ filter: /./, namespace: "lent" }, ({ path }) => ({
      contents: `module.exports = globalThis.${LENT[path]}`,
    }));
  },
};

const { outputFiles, metafile } = await build({
  entryPoints: ["src/main.tsx"],
  bundle: true,
  format: "esm",
  legalComments: "none",
  metafile: true,
  minify: true,
  plugins: [borrow],
  target: "es2022",
  write: false,
});

const folders = Object.keys(metafile.inputs).flatMap((path) => path.match(/^node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
const licences = [...new Set(folders)].sort().map((folder) => {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `/*! ${folder.replace("node_modules/", "")}\n\n${readFileSync(`${folder}/${file}`, "utf8").trim()}\n*/\n`;
});
const script = [outputFiles[0].text, ...licences].join("").replaceAll("\r\n", "\n");

if (!process.argv.includes("--check")) {
  writeFileSync(BUNDLE, script);
} else if (readFileSync(BUNDLE, "utf8") !== script) {
  console.error("weave_airflow/static/weave.js does not match ui/src. Run `make ui`.");
  process.exit(1);
}
