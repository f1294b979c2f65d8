package local

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// credential is a certificate and its key. They are ECDSA, which costs next to nothing to make.
type credential struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue completes template and signs it with authority, or with its own key if that is nil.
func issue(template *x509.Certificate, authority *credential) (*credential, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	template.KeyUsage |= x509.KeyUsageDigitalSignature
	if authority == nil {
		authority = &credential{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.cert, &key.PublicKey, authority.key)
	if err != nil {
		return nil, err
	}
	c := &credential{key: key, certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
	if c.cert, err = x509.ParseCertificate(der); err != nil {
		return nil, err
	}
	c.keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return c, err
}

func authorityTemplate(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
}

func loopbackTemplate(name string, usages ...x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject:     pkix.Name{CommonName: name},
		ExtKeyUsage: usages,
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
}

// writeCredentials fills dir with the certificates and kubeconfig files that the command lines name.
// etcd has an authority of its own, so that a client certificate for the cluster does not open the store.
func writeCredentials(dir, contextName, server string) error {
	save := func(name string, template *x509.Certificate, authority *credential) (*credential, error) {
		c, err := issue(template, authority)
		if err != nil {
			return nil, err
		}
		return c, errors.Join(
			os.WriteFile(filepath.Join(dir, name+".crt"), c.certPEM, 0o600),
			os.WriteFile(filepath.Join(dir, name+".key"), c.keyPEM, 0o600))
	}
	ca, err := save("ca", authorityTemplate("plimsoll"), nil)
	if err != nil {
		return err
	}
	etcdCA, err := save("etcd-ca", authorityTemplate("plimsoll-etcd"), nil)
	if err != nil {
		return err
	}
	_, etcdErr := save("etcd", loopbackTemplate("etcd", x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth), etcdCA)
	_, servingErr := save("serving", loopbackTemplate("control-plane", x509.ExtKeyUsageServerAuth), ca)
	_, tokensErr := save("tokens", &x509.Certificate{Subject: pkix.Name{CommonName: "tokens"}}, nil)
	if err := errors.Join(etcdErr, servingErr, tokensErr); err != nil {
		return err
	}
	for file, user := range map[string]string{
		adminKubeconfig:   "plimsoll-admin",
		managerKubeconfig: "system:kube-controller-manager",
		schedKubeconfig:   "system:kube-scheduler",
		kwokKubeconfig:    "kwok",
	} {
		client, err := issue(&x509.Certificate{
			Subject:     pkix.Name{CommonName: user, Organization: []string{"system:masters"}},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}, ca)
		if err != nil {
			return err
		}
		err = clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: server, CertificateAuthorityData: ca.certPEM}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {ClientCertificateData: client.certPEM, ClientKeyData: client.keyPEM}},
			Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
			CurrentContext: contextName,
		}, filepath.Join(dir, file))
		if err != nil {
			return err
		}
	}
	return nil
}
