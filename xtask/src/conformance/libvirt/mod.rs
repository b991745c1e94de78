//! The stand-in for virsh, judged by real virsh and libvirtd running the same commands.

mod facts;

use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use talos_cloud_emulator_libvirt::Libvirt;
use talos_cloud_emulator_world::World;
use tokio::process::Command;

use super::{Report, expect_none};

const SCRIPT: &str = include_str!("commands.bash");

struct Answer {
    command: String,
    code: String,
    stdout: String,
    stderr: String,
}

pub async fn check(report: &mut Report) {
    let Some(real) = report.add("libvirt: real virsh runs the script", ask_real_virsh()) else { return };
    let is_run = |name: &&str| real.iter().any(|it| it.code == "0" && it.command.split(' ').any(|word| word == *name));
    let untried = talos_cloud_emulator_libvirt::commands().filter(|name| !is_run(name));
    report.add("libvirt: the script succeeds with every emulated command", expect_none(untried));

    let (total, failures) = (real.len(), real.iter().filter(|answer| answer.code != "0").count());
    let compared = ask_stand_in().await.and_then(|emulated| {
        ensure!(emulated.len() == total, "the stand-in answered {} commands", emulated.len());
        expect_none(real.iter().zip(&emulated).enumerate().filter_map(|(index, (real, emulated))| {
            let differences = differences(real, emulated).join("\n  ");
            (!differences.is_empty()).then(|| format!("{:>3} virsh {}\n  {differences}", index + 1, real.command))
        }))
    });
    report.add(&format!("libvirt: the stand-in gives the same {total} answers, {failures} of them failures"), compared);
}

fn ask_real_virsh() -> Result<Vec<Answer>> {
    let folder = tempfile::tempdir()?;
    let command = ["bash", "-c", SCRIPT, "commands.bash", "virsh"].map(OsStr::new);
    let command: Vec<_> = command.into_iter().chain([folder.path().as_os_str()]).map(OsStr::to_owned).collect();
    ensure!(crate::libvirt::run_inside(&command)? == ExitCode::SUCCESS, "it failed; its output is above");
    read_transcript(folder.path())
}

async fn ask_stand_in() -> Result<Vec<Answer>> {
    let (folder, world) = (tempfile::tempdir()?, World::start().await?);
    let libvirt = Libvirt::start(&world, folder.path()).await?;
    let mut script = Command::new("bash");
    let ran =
        crate::process::run(script.args(["-c", SCRIPT, "commands.bash"]).arg(libvirt.virsh()).arg(folder.path())).await;
    world.shut_down();
    ran.and_then(|()| read_transcript(folder.path()))
}

fn read_transcript(folder: &Path) -> Result<Vec<Answer>> {
    let transcript = std::fs::read_to_string(folder.join("transcript")).context("the script left no transcript")?;
    let mut fields = transcript.split('\0').map(str::to_owned);
    let answer = || {
        Some(Answer { command: fields.next()?, code: fields.next()?, stdout: fields.next()?, stderr: fields.next()? })
    };
    Ok(std::iter::from_fn(answer).collect())
}

/// XML is compared by its content, and all else to the letter.
fn differences(real: &Answer, emulated: &Answer) -> Vec<String> {
    let mut texts = vec![("exit code", &real.code, &emulated.code), ("stderr", &real.stderr, &emulated.stderr)];
    let mut found = facts::differences(&real.stdout, &emulated.stdout).unwrap_or_else(|| {
        texts.push(("stdout", &real.stdout, &emulated.stdout));
        Vec::new()
    });
    let unequal = texts.into_iter().filter(|(_, real, emulated)| real != emulated);
    found.extend(unequal.map(|(part, real, emulated)| format!("{part}: real {real:?}, emulated {emulated:?}")));
    found
}
