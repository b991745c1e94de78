//! A live line fills the terminal's width, so an echoed `^C` wraps, and clearing would then miss the top line.

#[cfg(unix)]
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

/// While it lives, the terminal does not spell out control characters.
pub struct QuietControls(());

impl QuietControls {
    pub fn begin() -> Option<Self> {
        spell_out(false).map(Self)
    }
}

impl Drop for QuietControls {
    fn drop(&mut self) {
        spell_out(true);
    }
}

/// `None` if nothing was changed.
#[cfg(unix)]
fn spell_out(wanted: bool) -> Option<()> {
    let terminal = std::io::stderr();
    // A background job that touched the terminal's settings would be stopped.
    let is_foreground = tcgetpgrp(&terminal).ok()? == rustix::process::getpgrp();
    let mut settings = tcgetattr(&terminal).ok()?;
    if !is_foreground || settings.local_modes.contains(LocalModes::ECHOCTL) == wanted {
        return None;
    }
    settings.local_modes.set(LocalModes::ECHOCTL, wanted);
    tcsetattr(&terminal, OptionalActions::Now, &settings).ok()
}

#[cfg(not(unix))]
fn spell_out(_: bool) -> Option<()> {
    None
}

/// Forgets what has been typed and not read.
pub fn discard_input() {
    #[cfg(unix)]
    rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
}
