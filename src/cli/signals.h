#pragma once

namespace boxwright::cli {

/// Makes every way to fail at writing an error that unwinds, and has an interrupt clean up and say
/// so. Call it first.
void prepare_process();

/// Ends as other programs do whose reader has left: silently, of SIGPIPE.
void die_of_closed_pipe();

}  // namespace boxwright::cli
