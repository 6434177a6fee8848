//! Reserved ports for programs that need a listen address in advance.

use std::net::SocketAddr;

use tokio::net::TcpSocket;

/// A bound loopback port that the OS gives to no other test. It is not listening, so a child
/// process can still bind it.
pub struct ReservedPort(TcpSocket);

impl ReservedPort {
    pub fn bind_any() -> Self {
        Self::bind_address(([127, 0, 0, 1], 0).into())
    }

    pub fn bind_address(address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
