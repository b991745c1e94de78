//! Follows a disk image through a command line: from its URL, through files and pipes, onto the disk.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use talos_cloud_emulator_world::{Arch, Image, World};

use super::syntax::{self, When};
use crate::PLATFORM;
use crate::resources::{Acpi, Disk};

const DISK: &str = "/dev/sda";
const DEEPEST_SHELL: usize = 8;

pub type Files = BTreeMap<String, Data>;

/// What is in a file or a pipe.
#[derive(Clone, Default)]
pub enum Data {
    #[default]
    Empty,
    Compressed(Image),
    Raw(Image),
    Other,
}

#[derive(Default)]
pub struct Outcome {
    pub status: u32,
    pub errors: String,
    pub power: Option<Acpi>,
}

/// An exit status and what went to stderr.
struct Failure(u32, String);

type Step = Result<Data, Failure>;

/// The settings of one shell process.
#[derive(Default)]
struct Scope {
    errexit: bool,
    pipefail: bool,
    /// `$0`, `$1` and so on.
    arguments: Vec<String>,
    depth: usize,
}

pub struct Shell<'a> {
    world: &'a World,
    online: bool,
    arch: Arch,
    disk: &'a mut Disk,
    files: &'a mut Files,
    outcome: Outcome,
}

impl<'a> Shell<'a> {
    pub fn new(world: &'a World, online: bool, arch: Arch, disk: &'a mut Disk, files: &'a mut Files) -> Self {
        Self { world, online, arch, disk, files, outcome: Outcome::default() }
    }

    pub fn run(mut self, command_line: &str) -> Outcome {
        let status = self.script(command_line, &mut Scope::default());
        Outcome { status, ..self.outcome }
    }

    fn script(&mut self, script: &str, scope: &mut Scope) -> u32 {
        let Some(pipelines) = syntax::parse(script).filter(|_| scope.depth < DEEPEST_SHELL) else {
            return self.report(Failure(2, "bash: -c: line 1: syntax error".to_owned()));
        };
        let (mut status, mut last_ran) = (0, false);
        for pipeline in pipelines {
            let runs = match pipeline.when {
                // `set -e` overlooks a failure before the last member of an && or || list.
                When::Always if status != 0 && scope.errexit && last_ran => break,
                When::Always => true,
                When::AfterSuccess => status == 0,
                When::AfterFailure => status != 0,
            };
            if runs {
                status = self.pipeline(pipeline.commands, scope);
            }
            last_ran = runs;
        }
        status
    }

    /// Without `pipefail` only the last command counts, so a failed download can look like a success.
    fn pipeline(&mut self, commands: Vec<Vec<String>>, scope: &mut Scope) -> u32 {
        let (mut pipe, mut status) = (Data::Empty, 0);
        for words in commands {
            match self.redirected(words, std::mem::take(&mut pipe), scope) {
                Ok(output) if scope.pipefail => pipe = output,
                Ok(output) => (pipe, status) = (output, 0),
                Err(failure) => status = self.report(failure),
            }
        }
        status
    }

    fn report(&mut self, Failure(status, message): Failure) -> u32 {
        self.outcome.errors.extend(message.lines().flat_map(|line| [line, "\n"]));
        status
    }

    fn redirected(&mut self, words: Vec<String>, mut input: Data, scope: &mut Scope) -> Step {
        let (mut command, mut output) = (Vec::new(), "-".to_owned());
        let mut words = words.into_iter().map(|word| scope.expand(word)).collect::<Vec<_>>().into_iter();
        while let Some(word) = words.next() {
            let mut file =
                |attached: &str| Some(attached.to_owned()).filter(|it| !it.is_empty()).or_else(|| words.next());
            if let Some(attached) = word.strip_prefix("2>") {
                file(attached);
            } else if let Some(attached) = word.strip_prefix('>') {
                output = file(attached).unwrap_or_default();
            } else if let Some(attached) = word.strip_prefix('<') {
                input = self.read("bash", &file(attached).unwrap_or_default())?;
            } else {
                command.push(word);
            }
        }
        let data = self.command(&command.iter().map(String::as_str).collect::<Vec<_>>(), input, scope)?;
        self.write(&output, data)
    }

    fn command(&mut self, words: &[&str], input: Data, scope: &mut Scope) -> Step {
        let Some((program, arguments)) = words.split_first() else { return Ok(Data::Empty) };
        match program.rsplit('/').next().unwrap_or_default() {
            "bash" | "sh" => return self.subshell(arguments, scope.depth + 1),
            "wget" => return self.wget(arguments),
            "curl" => return self.curl(arguments),
            "xz" => return self.xz(arguments, input, false),
            "unxz" => return self.xz(&[&["-d"], arguments].concat(), input, false),
            "xzcat" => return self.xz(&[&["-d"], arguments].concat(), input, true),
            "dd" => return self.dd(arguments, input),
            "cat" | "pv" => return operand(arguments).map_or(Ok(input), |path| self.read(program, path)),
            "set" => scope.set(arguments),
            "blkdiscard" | "wipefs" if arguments.contains(&DISK) => *self.disk = Disk::Unbootable,
            "rm" => self.files.retain(|path, _| !arguments.contains(&path.as_str())),
            "reboot" => self.outcome.power = Some(Acpi::Reboot),
            "poweroff" | "shutdown" => self.outcome.power = Some(Acpi::Shutdown),
            "false" => return Err(Failure(1, String::new())),
            "blockdev" | "echo" | "lsblk" | "partprobe" | "sleep" | "sync" | "true" | "udevadm" => {}
            _ => return Err(Failure(127, format!("bash: {program}: command not found in the emulated rescue system"))),
        }
        Ok(Data::Empty)
    }

    fn subshell(&mut self, arguments: &[&str], depth: usize) -> Step {
        let options = arguments.iter().take_while(|word| word.starts_with('-') || **word == "pipefail").count();
        let (options, operands) = arguments.split_at(options);
        let Some((script, arguments)) = operands.split_first().filter(|_| has_flag(options, 'c', "")) else {
            return Err(Failure(2, "bash: the emulated rescue system takes a script only with -c".to_owned()));
        };
        let mut scope =
            Scope { arguments: arguments.iter().map(|it| it.to_string()).collect(), depth, ..Scope::default() };
        scope.set(options);
        match self.script(script, &mut scope) {
            0 => Ok(Data::Empty),
            status => Err(Failure(status, String::new())),
        }
    }

    fn wget(&mut self, arguments: &[&str]) -> Step {
        let url = url_in(arguments).ok_or_else(|| Failure(1, "wget: missing URL".to_owned()))?;
        if !self.online {
            return Err(Failure(4, format!("{url}:\nfailed: Connection timed out.\nGiving up.")));
        }
        let data = self.download(url).map_err(|status| Failure(8, format!("{url}:\nERROR {status}.")))?;
        self.write(option_value(arguments, 'O', "--output-document").unwrap_or(file_name(url)), data)
    }

    fn curl(&mut self, arguments: &[&str]) -> Step {
        let url = url_in(arguments).ok_or_else(|| Failure(2, "curl: (2) no URL specified".to_owned()))?;
        if !self.online {
            return Err(Failure(28, "curl: (28) Failed to connect: Connection timed out".to_owned()));
        }
        let data = match self.download(url) {
            Ok(data) => data,
            Err(status) if has_flag(arguments, 'f', "--fail") || arguments.contains(&"--fail-with-body") => {
                return Err(Failure(22, format!("curl: (22) The requested URL returned error: {status}")));
            }
            // The error page.
            Err(_) => Data::Other,
        };
        let unnamed = if has_flag(arguments, 'O', "--remote-name") { file_name(url) } else { "-" };
        self.write(option_value(arguments, 'o', "--output").unwrap_or(unnamed), data)
    }

    fn download(&self, url: &str) -> Result<Data, StatusCode> {
        let image = self
            .world
            .image_at(url)
            .map_err(|error| StatusCode::from_u16(error.status).unwrap_or(StatusCode::NOT_FOUND))?;
        Ok(match image.format.as_str() {
            "raw.xz" => Data::Compressed(image),
            "raw" => Data::Raw(image),
            _ => Data::Other,
        })
    }

    fn xz(&mut self, arguments: &[&str], input: Data, to_stdout: bool) -> Step {
        let path = operand(arguments);
        let input = path.map_or(Ok(input), |path| self.read("xz", path))?;
        let output = match input {
            _ if !has_flag(arguments, 'd', "--decompress") => Data::Other,
            Data::Compressed(image) => Data::Raw(image),
            _ => return Err(Failure(1, format!("xz: {}: File format not recognized", path.unwrap_or("(stdin)")))),
        };
        let in_place = path.filter(|_| !to_stdout && !has_flag(arguments, 'c', "--stdout"));
        self.write(in_place.map_or("-", |path| path.trim_end_matches(".xz")), output)
    }

    fn dd(&mut self, arguments: &[&str], input: Data) -> Step {
        let setting = |key| arguments.iter().find_map(|argument| argument.strip_prefix(key));
        let data = setting("if=").map_or(Ok(input), |path| self.read("dd", path))?;
        self.write(setting("of=").unwrap_or("-"), if setting("count=").is_some() { Data::Other } else { data })
    }

    fn read(&self, program: &str, path: &str) -> Step {
        let data = if path == "/dev/zero" { Some(Data::Other) } else { self.files.get(path).cloned() };
        data.ok_or_else(|| Failure(1, format!("{program}: {path}: No such file or directory")))
    }

    /// Returns what is left for stdout, which `-` stands for.
    fn write(&mut self, path: &str, data: Data) -> Step {
        match (path, data) {
            ("-" | "/dev/stdout", data) => return Ok(data),
            (DISK, Data::Empty) => {}
            (DISK, Data::Raw(image)) if image.platform == PLATFORM && image.arch == self.arch => {
                *self.disk = Disk::Talos(image);
            }
            (DISK, data) => {
                *self.disk = Disk::Unbootable;
                // A real disk takes these bytes without complaint. Failing here names the mistake where it is made.
                if matches!(data, Data::Compressed(_)) {
                    return Err(Failure(1, format!("{DISK}: XZ compressed data was written, not a disk image")));
                }
            }
            (path, data) => drop(self.files.insert(path.to_owned(), data)),
        }
        Ok(Data::Empty)
    }
}

impl Scope {
    fn set(&mut self, options: &[&str]) {
        self.errexit |= has_flag(options, 'e', "errexit");
        self.pipefail |= options.contains(&"pipefail");
    }

    fn expand(&self, word: String) -> String {
        self.arguments.iter().enumerate().fold(word, |word, (index, value)| word.replace(&format!("${index}"), value))
    }
}

fn short_options(word: &str) -> Option<&str> {
    word.strip_prefix('-').filter(|letters| !letters.starts_with('-'))
}

fn has_flag(arguments: &[&str], short: char, long: &str) -> bool {
    arguments.iter().any(|word| *word == long || short_options(word).is_some_and(|letters| letters.contains(short)))
}

/// The value in `-O x`, `-qOx`, `--long x` or `--long=x`.
fn option_value<'a>(arguments: &[&'a str], short: char, long: &str) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(index, word)| {
        let attached = match word.strip_prefix(long) {
            Some("") => "",
            Some(rest) => rest.strip_prefix('=')?,
            None => short_options(word)?.split_once(short)?.1,
        };
        if attached.is_empty() { arguments.get(index + 1).copied() } else { Some(attached) }
    })
}

/// The first word that is neither an option nor a number given to one.
fn operand<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    arguments.iter().copied().find(|word| !word.starts_with('-') && word.parse::<u32>().is_err())
}

fn url_in<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    arguments.iter().copied().find(|word| word.starts_with("http://") || word.starts_with("https://"))
}

fn file_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}
