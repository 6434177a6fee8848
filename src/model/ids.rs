//! Identifiers. Fabric's are GUIDs, so comparison is case-insensitive.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

macro_rules! define_guid_types {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )*};
}

define_guid_types! {
    /// A Fabric workspace.
    WorkspaceId
    /// A pipeline item. A redeployment gives the same pipeline a new ID: see [`PipelineKey`].
    PipelineId
    /// Any other item: a notebook, a Spark job definition, a KQL database, a warehouse.
    ItemId
    /// One job instance of a pipeline.
    RunId
    /// A Livy session.
    LivyId
    /// A Fabric capacity.
    CapacityId
}

/// A pipeline's primary key in the ledger, which is stable across renames and redeployments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineKey(pub i64);
