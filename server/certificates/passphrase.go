package certificates

// crypto/tls reads no encrypted keys, and the standard library decrypts only
// OpenSSL's old form. What OpenSSL writes today is PKCS #8 with PBES2 (RFC 8018).

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/des"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"hash"
	"strings"
)

// iterationsMax keeps a damaged file from taking minutes. OpenSSL's default is 2,048.
const iterationsMax = 10_000_000

var (
	errPassphrase = errors.New("the passphrase is wrong or missing")
	errEncryption = errors.New("its encryption is damaged or not PBKDF2 with AES or 3DES in CBC mode; 'openssl pkcs8 -topk8' converts it")
)

// decryptKey returns PEM text in which the first private key is readable.
func decryptKey(text []byte, passphrase string) ([]byte, error) {
	block, rest := pem.Decode(text)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	switch {
	case block == nil:
		return nil, errors.New("it holds no private key in PEM form")
	case block.Type == "ENCRYPTED PRIVATE KEY":
		plain, err := decryptPKCS8(block.Bytes, passphrase)
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}), err
	case block.Headers["DEK-Info"] != "":
		plain, err := x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // Redis reads such files.
		if err != nil {
			return nil, errPassphrase
		}
		return pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: plain}), nil
	}
	return text, nil
}

// encryptedKey is EncryptedPrivateKeyInfo, for the one scheme that is read.
type encryptedKey struct {
	Scheme struct {
		ID         asn1.ObjectIdentifier
		Parameters struct {
			Derivation struct {
				ID         asn1.ObjectIdentifier
				Parameters struct {
					Salt       []byte
					Iterations int
					KeyLength  int                      `asn1:"optional"`
					Function   pkix.AlgorithmIdentifier `asn1:"optional"`
				}
			}
			Encryption struct {
				ID asn1.ObjectIdentifier
				IV []byte
			}
		}
	}
	Data []byte
}

func decryptPKCS8(der []byte, passphrase string) ([]byte, error) {
	const pbes2, pbkdf2ID = "1.2.840.113549.1.5.13", "1.2.840.113549.1.5.12"
	var file encryptedKey
	if _, err := asn1.Unmarshal(der, &file); err != nil {
		return nil, errEncryption
	}
	derivation, encryption := file.Scheme.Parameters.Derivation, file.Scheme.Parameters.Encryption
	p := derivation.Parameters
	newHash := map[string]func() hash.Hash{
		"": sha1.New, "1.2.840.113549.2.7": sha1.New, "1.2.840.113549.2.9": sha256.New,
		"1.2.840.113549.2.10": sha512.New384, "1.2.840.113549.2.11": sha512.New,
	}[p.Function.Algorithm.String()]
	kind, known := map[string]struct {
		keyBytes int
		open     func([]byte) (cipher.Block, error)
	}{
		"2.16.840.1.101.3.4.1.2": {16, aes.NewCipher}, "2.16.840.1.101.3.4.1.22": {24, aes.NewCipher},
		"2.16.840.1.101.3.4.1.42": {32, aes.NewCipher}, "1.2.840.113549.3.7": {24, des.NewTripleDESCipher},
	}[encryption.ID.String()]
	if file.Scheme.ID.String() != pbes2 || derivation.ID.String() != pbkdf2ID || newHash == nil || !known || p.Iterations > iterationsMax {
		return nil, errEncryption
	}
	key, err := pbkdf2.Key(newHash, passphrase, p.Salt, p.Iterations, kind.keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := kind.open(key)
	if err != nil || len(encryption.IV) != block.BlockSize() || len(file.Data)%block.BlockSize() != 0 {
		return nil, errEncryption
	}
	cipher.NewCBCDecrypter(block, encryption.IV).CryptBlocks(file.Data, file.Data)
	// The key states its own length, which leaves the padding behind.
	var plain asn1.RawValue
	if padding, err := asn1.Unmarshal(file.Data, &plain); err != nil || len(padding) == 0 || int(padding[0]) != len(padding) {
		return nil, errPassphrase
	}
	return plain.FullBytes, nil
}
