package readiness

import (
	"fmt"
	"strings"
	"testing"
)

func TestUntrustedKubeconfig(t *testing.T) {
	const layout = `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "https://127.0.0.1:0", %s}}], users: [{name: u, user: {%s}}]}`
	for _, tc := range []struct{ cluster, user, want string }{
		{"", "token: hush", ""},
		{"", "exec: {apiVersion: client.authentication.k8s.io/v1, command: hush, interactiveMode: Never}", "sets exec"},
		{"", "auth-provider: {name: hush}", "sets auth-provider"},
		{"", "tokenFile: hush", "sets tokenFile"},
		{"", "client-certificate: hush", "sets client-certificate"},
		{"", "client-key: hush", "sets client-key"},
		{"certificate-authority: hush", "", "sets certificate-authority"},
		{"proxy-url: 'hush://'", "", "no current context"},
		{"", "token: [hush", "cannot be parsed"},
	} {
		config, err := loadUntrusted(fmt.Appendf(nil, layout, tc.cluster, tc.user))
		switch {
		case tc.want == "":
			if err != nil || config.BearerToken != "hush" {
				t.Errorf("%+v: %v", tc, err)
			}
		case err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "hush"):
			t.Errorf("%+v: the error is %v, and must not quote the Secret", tc, err)
		}
	}
	for _, empty := range []string{"", "{}"} {
		if config, err := loadUntrusted([]byte(empty)); err == nil {
			t.Errorf("%q gave a client for %s", empty, config.Host)
		}
	}
}
