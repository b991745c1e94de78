//! What a Markdown page holds that can be wrong.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use url::Url;

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// Code within the text.
    pub code: Vec<String>,
    pub links: Vec<String>,
    anchors: Vec<String>,
}

/// A fenced block.
pub struct Block {
    pub line: usize,
    pub kind: String,
    pub text: String,
}

impl Page {
    pub fn read(path: &Path) -> Result<Self> {
        let source = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        // The text since the start of the last heading or block.
        let (mut page, mut text, mut fence) = (Self::default(), String::new(), None);
        for (event, span) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(kind))) => {
                    text.clear();
                    fence = Some((source[..span.start].matches('\n').count() + 1, kind.into_string()));
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.extend(fence.take().map(|(line, kind)| Block { line, kind, text: text.clone() }));
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    page.code.push(code.into_string());
                }
                _ => {}
            }
        }
        Ok(page)
    }

    /// As GitHub names them.
    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
        let (mut anchor, mut number) = (plain.clone(), 0);
        while self.anchors.contains(&anchor) {
            number += 1;
            anchor = format!("{plain}-{number}");
        }
        self.anchors.push(anchor);
    }
}

/// A link to another site is not dialled.
pub fn follow(link: &str, from: &Path) -> Result<()> {
    if Url::parse(link).is_ok() {
        return Ok(());
    }
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = percent_decode_str(file).decode_utf8()?;
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(&*file) };
    ensure!(target.exists(), "{link}: there is no such file");
    ensure!(anchor.is_empty() || Page::read(&target)?.anchors.iter().any(|it| it == anchor), "{link}: no such heading");
    Ok(())
}
