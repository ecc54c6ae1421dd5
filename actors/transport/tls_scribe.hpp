#pragma once

#include <caf/io/network/multiplexer.hpp>
#include <caf/io/scribe.hpp>

#include "actors/transport/tls.hpp"

namespace troupe {

/// Lets a broker use a stream whose handshake has ended. Every read policy means "at most", and a
/// delivery of no bytes means that a part of a record has come. For the network's thread only.
caf::io::scribe_ptr make_tls_scribe(caf::io::network::multiplexer& network,
                                    std::shared_ptr<TlsStream> stream);

}  // namespace troupe
