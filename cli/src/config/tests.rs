use super::*;

fn parse(text: &str) -> anyhow::Result<Config> {
    let source = Source {
        path: "/c/runwarden.toml".into(),
        text: text.to_owned(),
    };
    source.parse()
}

#[test]
fn an_unset_timeout_none_and_a_duration_are_three_things() {
    for (keys, limit) in [
        ("", "1m"),
        ("timeout = 'none'", "none"),
        ("timeout = '10m'", "10m"),
        ("background = true", "none"),
        ("background = true\ntimeout = '60s'", "1m"),
    ] {
        let config = parse(&format!("[[command]]\nrun = 'x'\n{keys}")).unwrap();
        assert_eq!(config.commands[0].limit().to_string(), limit, "{keys}");
    }
}

#[test]
fn a_file_from_windows_gives_the_shell_plain_lines() {
    let config = parse("\u{feff}setup = '''\r\ncd app\r\nmake\r\n'''\r\n").unwrap();
    assert_eq!(config.setup.unwrap(), "cd app\nmake\n");
}

#[test]
fn an_agents_words_may_be_in_any_case_and_the_flag_wins() {
    for keys in ["name = 'Gemini'", "run = 'x'\nformat = 'ACP'"] {
        let config = parse(&format!("[agent]\n{keys}\npermissions = ' Ask'")).unwrap();
        let (agent, permissions) = config.agent(None).unwrap();
        assert_eq!(
            (agent.format(), permissions),
            (Format::Acp, Permissions::Ask)
        );
        let (_, permissions) = config.agent(Some(Permissions::Deny)).unwrap();
        assert_eq!(permissions, Permissions::Deny);
    }
}

#[test]
fn the_options_add_to_the_file_and_their_interval_wins() {
    assert!(
        !parse("setup = 'x'\nartifacts = []\ncheckpoint = 'None'")
            .unwrap()
            .collects()
    );
    let options = FileOptions {
        artifact: vec!["b".parse().unwrap()],
        diff: false,
        checkpoint: Some(Limit::Never),
    };
    let config = parse("artifacts = ['a']\ndiff = true\ncheckpoint = '5 M'").unwrap();
    assert_eq!(config.checkpoint_interval(), Some(Duration::from_secs(300)));
    let config = config.with(options);
    assert!(config.artifacts.len() == 2 && config.diff);
    assert_eq!(config.checkpoint_interval(), None);
}

#[test]
fn a_mistake_is_named_with_its_place() {
    for (text, expected) in [
        ("\nsetpu = 'x'", "line 2: unknown field `setpu`"),
        (
            "[[command]]\nrun = 'x'\ntimeout = 60",
            "line 3: invalid type",
        ),
        ("[[command]]\nrun = 'x'\ntimeout = '0s'", r#"such as "90s""#),
        ("[[command]]\nrun = 'x'\nport = 0", "line 3"),
        (
            "[[command]]\nrun = 'x'\nkeep = true",
            "needs `background = true`",
        ),
        ("[agent]\nname = 'claude'\nrun = 'x'", "either `name`"),
        (
            "[agent]\nname = 'codex'\npermissions = 'yes'",
            "line 3: \"yes\" is not one of deny, ask, allow",
        ),
        ("setup = ", "line 1"),
        ("checkpoint = true", r#"such as "90s""#),
        ("checkpoint = '5'", r#"such as "90s""#),
        ("diff = 'yes'", "expected a boolean"),
        ("\nartifacts = ['out/[']", "line 2"),
        (
            "artifacts = 'out/*'",
            r#"write a list, such as artifacts = ["out/*"]"#,
        ),
        ("artifact = ['x']", "unknown field `artifact`"),
        (
            "[agent]\nname = 'codex'\ndiff = true",
            "line 3: this key goes above the first table",
        ),
        ("\r\n[command]\r\nrun = 'x'", "line 2: write [[command]]"),
        ("[[agent]]\nrun = 'x'", "write [agent]"),
        ("agent = 'claude'", "an [agent] table with `name`"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(
            error.contains(expected) && error.starts_with("/c/"),
            "{error}"
        );
    }
}
