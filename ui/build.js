// Writes the bundles that the Python package ships. With --check, fails unless they are what it would write.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

// Every page of Airflow loads the first. The second, with its graph library, is loaded when a graph is drawn.
const BUNDLES = { "weave.js": "src/main.tsx", "graph.js": "src/tables/drawn/Flow.tsx" };
// Airflow's page lends these. A second React or Chakra would see neither its router nor its theme.
const LENT = {
  "@chakra-ui/react": "ChakraUI",
  react: "React",
  "react-dom": "ReactDOM",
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

function licence(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  // React's own small packages name their licence, and leave its text to React's.
  const text = readFileSync(
    folder.endsWith("/react-compiler-runtime") ? "node_modules/react/LICENSE" : `${folder}/${file}`,
    "utf8",
  );
  return `/*! ${folder.replace("node_modules/", "")}\n\n${text.trim()}\n*/\n`;
}

for (const [name, entry] of Object.entries(BUNDLES)) {
  const { outputFiles, metafile } = await build({
    entryPoints: [entry],
    bundle: true,
    format: "esm",
    legalComments: "none",
    loader: { ".css": "text" },
    metafile: true,
    minify: true,
    plugins: [borrow],
    target: "es2022",
    write: false,
  });
  const folders = Object.keys(metafile.inputs).flatMap((path) => path.match(/^node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []);
  const licences = [...new Set(folders)].sort().map(licence);
  const script = [outputFiles[0].text, ...licences].join("").replaceAll("\r\n", "\n");
  const bundle = `../weave_airflow/static/${name}`;
  if (!process.argv.includes("--check")) {
    writeFileSync(bundle, script);
  } else if (readFileSync(bundle, "utf8") !== script) {
    console.error(`weave_airflow/static/${name} does not match ui/src. Run \`make ui\`.`);
    process.exit(1);
  }
}
