//! The tables, with their documented columns.

use super::{CAPACITY_ENVELOPE_TABLE, CAPACITY_FLAT_TABLE};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    JobEvents,
    ActivityLog,
    WarehouseExecutions,
    CapacityEnvelopes,
    CapacitySummaries,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::JobEvents => "ItemJobEventLogs",
            Self::ActivityLog => "FabricDataPipelinesActivityRunsLogs",
            Self::WarehouseExecutions => "WarehouseExecutions",
            Self::CapacityEnvelopes => CAPACITY_ENVELOPE_TABLE,
            Self::CapacitySummaries => CAPACITY_FLAT_TABLE,
        }
    }

    /// Lists each column's name and Kusto type.
    pub fn list_columns(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let column_groups = self.get_columns_by_type().iter();
        column_groups
            .flat_map(|&(kind, names)| names.split_whitespace().map(move |name| (name, kind)))
    }

    fn get_columns_by_type(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::JobEvents => &[
                ("datetime", "Timestamp JobScheduleTime JobStartTime JobEndTime"),
                ("long", "DurationMs"),
                (
                    "string",
                    "ItemId ItemKind ItemName WorkspaceId WorkspaceName CapacityId
                     ExecutingPrincipalId ExecutingPrincipalType WorkspaceMonitoringTableName
                     JobInstanceId JobInvokeType JobType JobStatus JobDefinitionObjectId",
                ),
            ],
            Self::ActivityLog => &[
                ("datetime", "Timestamp OperationStartTime OperationEndTime IngestionTime"),
                ("long", "DurationMs CpuCoreMs"),
                ("int", "ActivityIterationCount"),
                (
                    "string",
                    "OperationName OperationId CorrelationId ItemId ItemKind ItemName WorkspaceId
                     WorkspaceName CapacityId CapacityName Region Identity CustomerTenantId
                     WorkspaceMonitoringTableName Status PipelineRunId ActivityName ActivityType
                     FailureType GatewayType PremiumCapacitySku",
                ),
            ],
            Self::WarehouseExecutions => &[
                ("datetime", "Timestamp OperationStartTime OperationEndTime"),
                ("long", "DurationMs CpuTimeMs"),
                ("dynamic", "Identity"),
                (
                    "string",
                    "ItemId ItemKind WorkspaceId CapacityId OperationId OperationName Status
                     ResultCode SqlConnectionId",
                ),
            ],
            Self::CapacityEnvelopes => &[
                ("string", "id source subject type specversion"),
                ("datetime", "time"),
                ("dynamic", "data"),
            ],
            Self::CapacitySummaries => &[
                ("guid", "capacityId"),
                ("string", "capacityName capacitySku"),
                ("datetime", "windowStartTime windowEndTime"),
                ("long", "baseCapacityUnits"),
                (
                    "real",
                    "capacityUnitMs interactiveDelayThresholdPercentage
                     interactiveRejectionThresholdPercentage backgroundRejectionThresholdPercentage
                     utilizationBackground utilizationInteractive overageTotalCapacityUnitMs
                     overageAddCapacityUnitMs overageBurndownCapacityUnitMs",
                ),
            ],
        }
    }
}
