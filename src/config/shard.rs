//! Assigns workspaces to shards without coordination between processes.

use sha2::{Digest, Sha256};

use super::Error;
use crate::model::WorkspaceId;

/// One of `total` partitions of the workspaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Zero-based, and less than `total`.
    pub index: u16,
    pub total: u16,
}

impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, total: 1 }
    }
}

impl Shard {
    pub fn new(index: u16, total: u16) -> Result<Self, Error> {
        if index < total {
            return Ok(Self { index, total });
        }
        let message = format!("must be less than --total-shards ({total}); shards count from 0");
        Err(Error::new(format!("--shard {index}"), message))
    }

    /// Whether `workspace` is assigned to this shard. With rendezvous hashing, a change of `total`
    /// moves only the workspaces of the added or removed shards.
    pub fn owns_workspace(self, workspace: WorkspaceId) -> bool {
        let compute_weight = |index: &u16| -> [u8; 32] {
            Sha256::new_with_prefix(workspace.0).chain_update(index.to_be_bytes()).finalize().into()
        };
        (0..self.total).max_by_key(compute_weight) == Some(self.index)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use uuid::Uuid;

    use super::*;

    /// Returns the shard index of each of 1,200 workspaces.
    fn assign_workspaces(total: u16) -> Vec<u16> {
        let find_shards =
            |id| (0..total).filter(move |&index| Shard { index, total }.owns_workspace(id));
        let ids = (0..1_200).map(|number| WorkspaceId(Uuid::from_u128(number)));
        ids.map(|id| find_shards(id).exactly_one().unwrap()).collect()
    }

    #[test]
    fn adding_a_shard_moves_workspaces_only_to_the_new_shard() {
        let (previous_shards, new_shards) = (assign_workspaces(3), assign_workspaces(4));
        assert!(
            previous_shards
                .iter()
                .zip(&new_shards)
                .all(|(previous_index, new_index)| previous_index == new_index || *new_index == 3)
        );
        let shard_sizes = new_shards.iter().counts();
        assert!(shard_sizes.values().all(|size| (240..360).contains(size)), "{shard_sizes:?}");
    }
}
