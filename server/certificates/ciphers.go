package certificates

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
)

// suite is one that Go considers sound for TLS 1.2 and before.
type suite struct {
	id    uint16
	words string // its name in OpenSSL, and the groups there that it is in
}

func soundSuites() []suite {
	const (
		every  = " ALL DEFAULT HIGH ECDHE EECDH ECDH kECDHE kEECDH"
		rsa    = every + " aRSA"
		ecdsa  = every + " aECDSA ECDSA"
		gcm    = " TLSv1.2 AES AESGCM"
		chacha = " TLSv1.2 CHACHA20"
		cbc    = " TLSv1 TLSv1.0 AES CBC SHA SHA1"
	)
	return []suite{
		{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, "ECDHE-ECDSA-AES128-GCM-SHA256 AES128" + ecdsa + gcm},
		{tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, "ECDHE-ECDSA-AES256-GCM-SHA384 AES256" + ecdsa + gcm},
		{tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-ECDSA-CHACHA20-POLY1305" + ecdsa + chacha},
		{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, "ECDHE-ECDSA-AES128-SHA AES128" + ecdsa + cbc},
		{tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA, "ECDHE-ECDSA-AES256-SHA AES256" + ecdsa + cbc},
		{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, "ECDHE-RSA-AES128-GCM-SHA256 AES128" + rsa + gcm},
		{tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, "ECDHE-RSA-AES256-GCM-SHA384 AES256" + rsa + gcm},
		{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256, "ECDHE-RSA-CHACHA20-POLY1305" + rsa + chacha},
		{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA, "ECDHE-RSA-AES128-SHA AES128" + rsa + cbc},
		{tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA, "ECDHE-RSA-AES256-SHA AES256" + rsa + cbc},
	}
}

// in reports whether the suite is in all the groups that "+" joins. As in
// OpenSSL an unknown word selects nothing, and so do those that only reorder.
func (s suite) in(groups string) bool {
	own := strings.Fields(s.words)
	return !slices.ContainsFunc(strings.Split(groups, "+"), func(group string) bool { return !slices.Contains(own, group) })
}

// parseCiphers reads an OpenSSL cipher list. It returns nil, Go's choice, for an empty one.
func parseCiphers(list string) (ids []uint16, err error) {
	if list == "" {
		return nil, nil
	}
	terms := strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(":,; ", r) })
	for _, s := range soundSuites() {
		chosen, banned := false, false
		for _, term := range terms {
			switch {
			case term[0] == '!':
				banned = banned || s.in(term[1:])
			case term[0] == '-':
				chosen = chosen && !s.in(term[1:])
			default:
				groups, _, _ := strings.Cut(term, "@") // as in DEFAULT@SECLEVEL=2
				chosen = chosen || s.in(groups)
			}
		}
		if chosen && !banned {
			ids = append(ids, s.id)
		}
	}
	if ids == nil {
		return nil, fmt.Errorf("tls-ciphers %q leaves none of the ECDHE suites with AES or ChaCha20 that Kermes has", list)
	}
	return ids, nil
}
