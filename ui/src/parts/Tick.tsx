import { Checkbox } from "@chakra-ui/react";

type Props = {
  checked: boolean | "indeterminate";
  onChange: (checked: boolean) => void;
  label: string;
  labelled?: boolean;
};

export function Tick({ checked, onChange, label, labelled }: Props) {
  return (
    <Checkbox.Root checked={checked} onCheckedChange={(now) => onChange(now.checked === true)} verticalAlign="middle">
      <Checkbox.HiddenInput />
      <Checkbox.Control borderColor="fg.subtle" />
      <Checkbox.Label srOnly={!labelled}>{label}</Checkbox.Label>
    </Checkbox.Root>
  );
}
