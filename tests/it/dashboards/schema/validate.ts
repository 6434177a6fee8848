// Checks dashboards against JSON Schemas made from Grafana's published types. Unknown keys fail.
// Usage: node validate.ts DASHBOARD.json...

import { readFileSync } from "node:fs";

import { Ajv, type ValidateFunction } from "ajv";
import { createGenerator } from "ts-json-schema-generator";

const TYPES = "node_modules/@grafana/schema/dist/types/raw";
const QUERY_TYPES = "node_modules/@grafana/grafana-foundation-sdk/dist/prometheus/types.gen.d.ts";

interface Panel {
  type: string;
  title: string;
  options?: unknown;
  targets?: unknown[];
  fieldConfig?: { defaults: { custom?: unknown } };
}

const ajv = new Ajv({ strict: false, allErrors: true });
const validators = new Map<string, ValidateFunction>();

/** Returns the errors of `value` against the type `type` declared in the file `path`. */
function validateValue(path: string, type: string, value: unknown): string[] {
  const key = `${path}#${type}`;
  const validate =
    validators.get(key) ??
    ajv.compile(createGenerator({ path, skipTypeCheck: true, functions: "hide" }).createSchema(type));
  validators.set(key, validate);
  validate(value);
  return (validate.errors ?? []).map(
    (error) => `${type}${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`,
  );
}

/** The dashboard's own schema does not constrain a panel's options and queries, so they are checked here. */
function validatePanel(panel: Panel): string[] {
  const plugin = `${TYPES}/composable/${panel.type.replace("-", "")}/panelcfg/x/types.gen.d.ts`;
  const custom = panel.fieldConfig?.defaults.custom;
  return [
    ...validateValue(plugin, "Options", panel.options),
    ...(custom === undefined ? [] : validateValue(plugin, "FieldConfig", custom)),
    ...(panel.targets ?? []).flatMap((target) => validateValue(QUERY_TYPES, "Dataquery", target)),
  ].map((error) => `${panel.title}: ${error}`);
}

for (const file of process.argv.slice(2)) {
  const dashboard = JSON.parse(readFileSync(file, "utf8")) as { panels: Panel[] };
  const panels = dashboard.panels.filter((panel) => panel.type !== "row");
  const errors = [
    ...validateValue(`${TYPES}/dashboard/x/types.gen.d.ts`, "Dashboard", dashboard),
    ...panels.flatMap(validatePanel),
  ];
  console.log(`${file}: ${panels.length} panels, ${errors.length} errors`);
  for (const error of errors) {
    console.error(`  ${error}`);
    process.exitCode = 1;
  }
}
