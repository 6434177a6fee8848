//! Predefined pipeline shapes and tenants.

mod demo;
pub mod shapes;
mod sized;

pub use self::demo::build_demo_tenant;
pub use self::sized::{SmallTenantOptions, build_large_tenant, build_small_tenant};
