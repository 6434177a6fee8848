//! Reversible ids: each GUID decodes to the entity that it identifies, so none is stored.

use uuid::Uuid;

use super::rng::mix_bits;

/// The type of entity that an id identifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdKind {
    Capacity,
    Workspace,
    Pipeline,
    Item,
    Database,
    Schedule,
    Run,
    Activity,
    Session,
    Query,
    /// An id that is never decoded.
    Other,
}

/// Identifies a run within a tenant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RunKey {
    /// The index of the pipeline at the root of the run tree.
    pub root_index: usize,
    pub is_scripted: bool,
    /// The script index if `is_scripted`, or else the due time in Unix seconds.
    pub slot: u32,
    /// The index of the run in its tree; 0 for the root.
    pub member_index: usize,
}

impl RunKey {
    /// Packs the key into two integers of at most 56 and 24 bits.
    pub fn to_bits(self) -> [u64; 2] {
        [
            (self.root_index as u64) << 32 | u64::from(self.slot),
            (self.member_index as u64) << 1 | u64::from(self.is_scripted),
        ]
    }
}

/// A Feistel cipher over 120 of the free bits of a version 4 GUID. The field is the seed.
#[derive(Clone, Copy, Debug)]
pub struct IdCodec(pub u64);

const HALF_MASK: u64 = (1 << 60) - 1;
const FIELD_MASK: u64 = (1 << 24) - 1;
const ROUNDS: [u64; 4] = [1, 2, 3, 4];

impl IdCodec {
    /// Encodes the id of the entity at `index`, or of its sub-entity numbered `part_index`.
    pub fn encode_id(self, kind: IdKind, index: usize, part_index: usize) -> Uuid {
        self.encode_in_run(kind, RunKey { root_index: index, ..RunKey::default() }, part_index)
    }

    /// Encodes the id of the run `key`, or of its sub-entity numbered `part_index`.
    pub fn encode_in_run(self, kind: IdKind, key: RunKey, part_index: usize) -> Uuid {
        let [first_word, second_word] = key.to_bits();
        let plaintext = ((kind as u64) << 56 | first_word, second_word << 24 | part_index as u64);
        let (left, right) = ROUNDS.iter().fold(plaintext, |(left, right), &round| {
            (right, left ^ self.compute_round(round, right))
        });
        Uuid::from_u64_pair((left >> 12) << 16 | 0x4000 | left & 0xfff, 1 << 63 | right)
    }

    /// Encodes the id of the run at index `member_index` in the same run tree as `key`.
    pub fn encode_member_id(self, key: RunKey, member_index: usize) -> Uuid {
        self.encode_in_run(IdKind::Run, RunKey { member_index, ..key }, 0)
    }

    /// Inverts [`Self::encode_in_run`]. Returns `None` if `id` is not of this `kind`.
    pub fn decode_id(self, kind: IdKind, id: Uuid) -> Option<(RunKey, usize)> {
        let (high, low) = id.as_u64_pair();
        let ciphertext = ((high >> 16) << 12 | high & 0xfff, low & HALF_MASK);
        let (first_word, second_word) = ROUNDS.iter().rfold(ciphertext, |(left, right), &round| {
            (right ^ self.compute_round(round, left), left)
        });
        let key = RunKey {
            root_index: (first_word >> 32 & FIELD_MASK) as usize,
            slot: first_word as u32,
            is_scripted: second_word >> 24 & 1 == 1,
            member_index: (second_word >> 25 & FIELD_MASK >> 1) as usize,
        };
        let part_index = (second_word & FIELD_MASK) as usize;
        (self.encode_in_run(kind, key, part_index) == id).then_some((key, part_index))
    }

    /// Inverts [`Self::encode_id`] for an `id` in a request path.
    pub fn decode_index(self, kind: IdKind, id: &str) -> Option<usize> {
        self.decode_id(kind, id.parse().ok()?).map(|(key, _)| key.root_index)
    }

    fn compute_round(self, round: u64, half: u64) -> u64 {
        mix_bits(mix_bits(self.0 ^ round << 60) ^ half) & HALF_MASK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn id_decodes_only_with_matching_kind_and_seed() {
        let key =
            RunKey { root_index: 4999, is_scripted: true, slot: u32::MAX, member_index: 5000 };
        let id = IdCodec(1).encode_in_run(IdKind::Session, key, 100_000);
        assert_eq!(id.get_version_num(), 4);
        assert_eq!(IdCodec(1).decode_id(IdKind::Session, id), Some((key, 100_000)));
        assert_eq!(IdCodec(1).decode_id(IdKind::Run, id), None);
        assert_eq!(IdCodec(2).decode_id(IdKind::Session, id), None);
    }
}
