//! Real Chromium, worked by keyboard over its DevTools pipe.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pdns_crawl::{Call, DevTools, Running};
use pdns_testbed::eventually;
use serde_json::{Value, json};
use tokio::time::timeout;

/// It finds no host but loopback, so that nothing of its own leaves the machine.
const FLAGS: [&str; 4] = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--no-sandbox",
    "--hide-scrollbars",
];
const MAX_TABS: usize = 60;

pub(crate) struct Browser {
    devtools: DevTools,
    session: Option<String>,
    calls: u64,
    _process: Running,
}

impl Browser {
    pub(crate) async fn start() -> Result<Self> {
        let (process, devtools) = pdns_crawl::Browser::find(None)?.start(&FLAGS)?;
        let mut browser = Self {
            devtools,
            session: None,
            calls: 0,
            _process: process,
        };
        let tab = browser
            .call("Target.createTarget", json!({"url": "about:blank"}))
            .await?;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        let attached = browser.call("Target.attachToTarget", attach).await?;
        browser.session = attached["sessionId"].as_str().map(Into::into);
        Ok(browser)
    }

    pub(crate) async fn call(&mut self, method: &'static str, params: Value) -> Result<Value> {
        self.calls += 1;
        let call = Call {
            id: self.calls,
            session_id: self.session.clone(),
            method,
            params,
        };
        self.devtools.send(vec![call]).await?;
        loop {
            let reply = timeout(Duration::from_secs(120), self.devtools.receive()).await?;
            let mut reply: Value = reply.context("Chromium has ended")?;
            if reply["id"] == self.calls {
                ensure!(reply["error"].is_null(), "{method}: {reply}");
                return Ok(reply["result"].take());
            }
        }
    }

    pub(crate) async fn value(&mut self, expression: &str) -> Result<Value> {
        let mut reply = self
            .call("Runtime.evaluate", json!({"expression": expression}))
            .await?;
        Ok(reply["result"]["value"].take())
    }

    pub(crate) async fn open(&mut self, url: &str, sign: &str) -> Result<String> {
        self.call("Page.navigate", json!({"url": url})).await?;
        self.text_with(sign).await
    }

    /// The page's text, once it has loaded and shows `sign`.
    pub(crate) async fn text_with(&mut self, sign: &str) -> Result<String> {
        let read = "document.readyState == 'complete' && document.body.innerText";
        eventually(&format!("the page shows {sign:?}"), async || {
            let text = self.value(read).await.ok()?;
            text.as_str()
                .filter(|text| text.contains(sign))
                .map(Into::into)
        })
        .await
    }

    /// Presses Tab until the control with this label has the focus, types `text`, and presses Enter.
    pub(crate) async fn enter(&mut self, label: &str, text: &str) -> Result<()> {
        for _ in 0..MAX_TABS {
            self.press(json!({"key": "Tab", "windowsVirtualKeyCode": 9}))
                .await?;
            let focused = "document.activeElement.ariaLabel ?? document.activeElement.innerText";
            if self.value(focused).await? == label {
                self.call("Input.insertText", json!({"text": text})).await?;
                return self
                    .press(json!({"key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}))
                    .await;
            }
        }
        anyhow::bail!("the keyboard does not reach {label:?}")
    }

    async fn press(&mut self, mut key: Value) -> Result<()> {
        key["type"] = "keyDown".into();
        self.call("Input.dispatchKeyEvent", key).await.map(drop)
    }
}
