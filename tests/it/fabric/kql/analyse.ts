// Validates each query file with Microsoft's KQL parser, against the tables' documented columns.
import { readFileSync } from "node:fs";

import "@kusto/language-service-next/bridge.js";
import "@kusto/language-service-next";

const { GlobalState, KustoCode, Symbols } = Kusto.Language;

/** Each table's columns, by their type. */
const TABLES: Record<string, Record<string, string>> = {
  ItemJobEventLogs: {
    datetime: "Timestamp JobScheduleTime JobStartTime JobEndTime",
    long: "DurationMs",
    string: `ItemId ItemKind ItemName WorkspaceId WorkspaceName CapacityId ExecutingPrincipalId
      ExecutingPrincipalType WorkspaceMonitoringTableName JobInstanceId JobInvokeType JobType
      JobStatus JobDefinitionObjectId`,
  },
  FabricDataPipelinesActivityRunsLogs: {
    datetime: "Timestamp OperationStartTime OperationEndTime IngestionTime",
    long: "DurationMs CpuCoreMs",
    int: "ActivityIterationCount",
    string: `OperationName OperationId CorrelationId ItemId ItemKind ItemName WorkspaceId
      WorkspaceName CapacityId CapacityName Region Identity CustomerTenantId
      WorkspaceMonitoringTableName Status PipelineRunId ActivityName ActivityType FailureType
      GatewayType PremiumCapacitySku`,
  },
  WarehouseExecutions: {
    datetime: "Timestamp OperationStartTime OperationEndTime",
    long: "DurationMs CpuTimeMs",
    dynamic: "Identity",
    string: `ItemId ItemKind WorkspaceId CapacityId OperationId OperationName Status ResultCode
      SqlConnectionId`,
  },
};

function buildTableSymbol(name: string, columns: Record<string, string>): Kusto.Language.Symbols.TableSymbol {
  const schema = Object.entries(columns).flatMap(([type, names]) =>
    names.split(/\s+/).map((column) => `${column}:${type}`),
  );
  return new Symbols.TableSymbol.$ctor7(name, `(${schema.join(", ")})`, null);
}

const tables = Object.entries(TABLES).map(([name, columns]) => buildTableSymbol(name, columns));
const globals = GlobalState.Default!.WithDatabase(new Symbols.DatabaseSymbol.ctor("monitoring", tables));

/** Returns the parser's errors and warnings for `query`. */
function listDiagnostics(query: string): string[] {
  const diagnostics = KustoCode.ParseAndAnalyze(query, globals)!.GetDiagnostics()!;
  return Array.from({ length: diagnostics.Count }, (_, index) => `${diagnostics.getItem(index).Message}`);
}

for (const file of process.argv.slice(2)) {
  const messages = listDiagnostics(readFileSync(file, "utf8"));
  console.log(`${file}: ${messages.length === 0 ? "ok" : messages.join(" ")}`);
  if (messages.length > 0) process.exitCode = 1;
}
