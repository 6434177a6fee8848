//! Keeps one pipeline's undecodable row or panic from stopping the evaluation of the others.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::ledger::Result;
use crate::model::Diagnostic;

/// Runs `evaluate`, and converts its error or panic to a diagnostic that names the subject.
pub(super) fn isolate_failure<T>(
    describe_subject: impl FnOnce() -> String,
    evaluate: impl FnOnce() -> Result<T>,
) -> Result<T, Diagnostic> {
    let (message, hint) = match catch_unwind(AssertUnwindSafe(evaluate)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => (error.to_string(), "If it persists, restore the ledger from a backup"),
        Err(_) => ("the exporter panicked".to_owned(), "Report it, with the logged panic message"),
    };
    let message = format!("Cannot evaluate {}: {message}", describe_subject());
    Err(Diagnostic { cause: message, remedy: hint.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn panic_becomes_diagnostic_that_names_subject() {
        let result = isolate_failure::<()>(|| "Finance/load".to_owned(), || panic!("injected"));
        assert_eq!(
            result.unwrap_err().cause,
            "Cannot evaluate Finance/load: the exporter panicked"
        );
    }
}
