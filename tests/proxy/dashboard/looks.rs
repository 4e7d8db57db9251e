//! How a page looks.

use std::path::Path;

use anyhow::{Context, Result};
use data_encoding::BASE64;
use serde_json::json;

use super::browser::{Browser, PHONE};

/// What sticks out of the screen or of its card, each word that is broken although it would fit a
/// line, and whatever a user's text has become beyond text.
const FLAWS: &str = r"(width => {
    const flaws = [], range = new Range, texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    for (const it of document.querySelectorAll('header *, main *:not(.unseen, option, title)')) {
        const edge = it.parentElement.closest('.card, .banner, body').getBoundingClientRect().right;
        if (it.getBoundingClientRect().right > edge + 1) flaws.push(`${it.tagName} ${it.className} sticks out`);
    }
    while (texts.nextNode()) {
        const text = texts.currentNode;
        if (text.parentElement.closest('.unseen, .skip, .address')) continue;
        for (const word of text.data.matchAll(/(?<![\p{L}\d])[\p{L}\d]{2,13}(?![\p{L}\d])/gu)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            if (range.getClientRects().length > 1) flaws.push(`${word[0]} is broken`);
        }
    }
    if (document.documentElement.scrollWidth > width) flaws.push('it scrolls sideways');
    if (getComputedStyle(document.body).maxWidth == 'none') flaws.push('it has no style');
    if (document.querySelector('b, i')) flaws.push('text has become markup');
    return flaws.join(', ');
})";

/// Checks the open page on a wide screen, on a phone, and there with text of twice the size. With
/// `PDNS_PICTURES` set to a folder, it leaves a picture of each in light and in dark.
pub(super) async fn inspect(browser: &mut Browser, title: &str) -> Result<()> {
    for (width, text) in [(1200, 100), (PHONE, 200), (PHONE, 100)] {
        browser.resize(width).await?;
        browser
            .value(&format!(
                "document.documentElement.style.fontSize = '{text}%'"
            ))
            .await?;
        if let Some(folder) = std::env::var_os("PDNS_PICTURES") {
            for scheme in ["dark", "light"] {
                let file = Path::new(&folder).join(format!("{title}-{width}-{text}-{scheme}.png"));
                std::fs::write(file, picture(browser, scheme).await?)?;
            }
        }
        assert_eq!(
            browser.value(&format!("{FLAWS}({width})")).await?,
            "",
            "{title} at {width}, {text}%"
        );
    }
    Ok(())
}

async fn picture(browser: &mut Browser, scheme: &str) -> Result<Vec<u8>> {
    let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
    browser.call("Emulation.setEmulatedMedia", media).await?;
    let whole = json!({"captureBeyondViewport": true});
    let picture = browser.call("Page.captureScreenshot", whole).await?;
    Ok(BASE64.decode(picture["data"].as_str().context("no picture")?.as_bytes())?)
}
